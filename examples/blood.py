"""Find blood in a cube on disk, save the result with a report, and check that it repeats."""

import napari_hemo as hemo

header, _ = hemo.write_cube("scene.hdr", hemo.simulate.blood_scene().cube)
result = hemo.blood.detect(header)
print(result.summary)
hemo.write_report(result, "blood.html")
print(hemo.rerun(result.save("blood")).summary)
