"""Train on four people's hands, and map the veins of a fifth in a scripted viewer."""

import napari

import napari_hemo as hemo

*training_hands, new = (hemo.simulate.hand((200, 200), skin_type=n, seed=n) for n in range(1, 6))
model = hemo.veins.train(
    [hand.cube for hand in training_hands], [hand.veins for hand in training_hands]
)
result = model.predict(new.cube, mm_per_px=new.mm_per_px)
print(result.summary)

viewer = napari.Viewer()
hemo.show(result, viewer)
viewer.screenshot("veins.png")
viewer.close()
