"""Scan a study by driving the dock from code, and accept its best event."""

import napari

import napari_hemo as hemo

viewer = napari.Viewer()
hemo.show(hemo.simulate.capsule_study(200), viewer)
_, dock = viewer.window.add_plugin_dock_widget("napari-hemo", "Capsule review")
dock.run()
dock.wait()
dock.review.judge("accepted")
print(dock.result.events)
dock.result.save("capsule")
viewer.close()
