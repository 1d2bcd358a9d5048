"""Measure a pattern, leave out one stain, and find the area of origin."""

import napari_hemo as hemo

wall = hemo.simulate.spatter_scene((18, 12, 25), sheet_cm=(36, 32), dpi=150, drops=400)
pattern = hemo.spatter.measure(wall.scan).exclude(1)
print(pattern.summary)
hemo.write_report(pattern, "spatter.html")
