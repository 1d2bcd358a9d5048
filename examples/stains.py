"""Outline a stain, and train a classifier that tells a finger's wipe from a towel's."""

import napari_hemo as hemo

outline = hemo.stains.segment(hemo.simulate.stain_photograph().picture, dpi=300)
print(outline.summary)

videos = {
    kind: [hemo.simulate.wipe_video(kind, 4, seed=seed) for seed in range(5)]
    for kind in ("finger", "towel")
}
model = hemo.stains.train(videos, models="rbf-svm, logistic")
print(model.validation)
print(model.predict(hemo.simulate.wipe_video("towel", seed=9)).summary)
