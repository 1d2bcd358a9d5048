name: napari-hemo
display_name: Hemo
categories: [IO, Segmentation, Measurement, Visualization]
contributions:
  commands:
    - id: napari-hemo.read
      title: Open a cube, a picture, a video, a spectral library or a Hemo result
      python_name: napari_hemo.plugin.readers:get_reader
    - id: napari-hemo.write_image
      title: Save an image as ENVI
      python_name: napari_hemo.plugin.writers:write_image
    - id: napari-hemo.write_labels
      title: Save labels as an ENVI classification
      python_name: napari_hemo.plugin.writers:write_labels
    - id: napari-hemo.write_masks
      title: Save the masks of a study as TIFF
      python_name: napari_hemo.plugin.writers:write_masks
    - id: napari-hemo.sample_blood
      title: Load a simulated blood scene
      python_name: napari_hemo.plugin.samples:create_blood_sample
    - id: napari-hemo.blood
      title: Blood detection
      python_name: napari_hemo.plugin.blood.widget:BloodDetection
    - id: napari-hemo.explorer
      title: Cube explorer
      python_name: napari_hemo.plugin.explorer.widget:CubeExplorer
    - id: napari-hemo.sample_spatter
      title: Load a simulated spatter pattern
      python_name: napari_hemo.plugin.samples:create_spatter_sample
    - id: napari-hemo.spatter
      title: Spatter analysis
      python_name: napari_hemo.plugin.spatter.widget:SpatterAnalysis
    - id: napari-hemo.sample_room
      title: Load a simulated room
      python_name: napari_hemo.plugin.samples:create_room_sample
    - id: napari-hemo.scene
      title: Scene reconstruction
      python_name: napari_hemo.plugin.spatter.scene_widget:SceneReconstruction
    - id: napari-hemo.write_scene
      title: Save a scene's geometry
      python_name: napari_hemo.plugin.spatter.scene_writer:write_scene
    - id: napari-hemo.sample_hand
      title: Load a simulated hand
      python_name: napari_hemo.plugin.samples:create_hand_sample
    - id: napari-hemo.sample_capsule_study
      title: Load a simulated capsule study
      python_name: napari_hemo.plugin.samples:create_capsule_sample
    - id: napari-hemo.sample_stain
      title: Load a simulated stain
      python_name: napari_hemo.plugin.samples:create_stain_sample
    - id: napari-hemo.sample_wipe
      title: Load a simulated wipe
      python_name: napari_hemo.plugin.samples:create_wipe_sample
    - id: napari-hemo.veins
      title: Vein detection
      python_name: napari_hemo.plugin.veins.widget:VeinDetection
    - id: napari-hemo.capsule
      title: Capsule review
      python_name: napari_hemo.plugin.capsule.widget:CapsuleReview
    - id: napari-hemo.stain_outline
      title: Stain outline
      python_name: napari_hemo.plugin.stains.outline_widget:StainOutline
    - id: napari-hemo.stain_classifier
      title: Stain classifier
      python_name: napari_hemo.plugin.stains.classifier_widget:StainClassifier
  readers:
    - command: napari-hemo.read
      accepts_directories: true
      filename_patterns:
        # The suffixes of io/formats.py. Unsupported formats are listed to be refused by name.
        - "*.hdr"
        - "*.bil"
        - "*.bin"
        - "*.bip"
        - "*.bsq"
        - "*.cub"
        - "*.cube"
        - "*.cue"
        - "*.dat"
        - "*.fla"
        - "*.float"
        - "*.flt"
        - "*.hyspex"
        - "*.img"
        - "*.raw"
        - "*.sli"
        - "*.spec"
        - "*.mat"
        - "*.h5"
        - "*.hdf5"
        - "*.he5"
        - "*.nc"
        - "*.npy"
        - "*.npz"
        - "*.dcm"
        - "*.dicom"
        - "*.tif"
        - "*.tiff"
        - "*.jpg"
        - "*.jpeg"
        - "*.jpe"
        - "*.jfif"
        - "*.png"
        - "*.heic"
        - "*.heif"
        - "*.hif"
        - "*.webp"
        - "*.bmp"
        - "*.gif"
        - "*.pbm"
        - "*.pgm"
        - "*.ppm"
        - "*.3gp"
        - "*.asf"
        - "*.avi"
        - "*.flv"
        - "*.h264"
        - "*.m2ts"
        - "*.m2v"
        - "*.m4v"
        - "*.mkv"
        - "*.mov"
        - "*.mp4"
        - "*.mpeg"
        - "*.mpg"
        - "*.mts"
        - "*.ts"
        - "*.vob"
        - "*.webm"
        - "*.wmv"
        - "*.csv"
        - "*.tsv"
        - "*.txt"
        - "*.xlsx"
        - "*.xlsm"
        - "*.toml"
        - "*.dng"
        - "*.3fr"
        - "*.arw"
        - "*.cr2"
        - "*.cr3"
        - "*.crw"
        - "*.iiq"
        - "*.nef"
        - "*.nrw"
        - "*.orf"
        - "*.pef"
        - "*.raf"
        - "*.rw2"
        - "*.sr2"
        - "*.srw"
        - "*.x3f"
        - "*.avif"
        - "*.jp2"
        - "*.j2k"
        - "*.jpx"
        - "*.jxl"
        - "*.psd"
        - "*.psb"
        - "*.exr"
        - "*.tga"
        - "*.czi"
        - "*.lif"
        - "*.nd2"
        - "*.oib"
        - "*.fits"
        - "*.fit"
        - "*.hdf"
        - "*.h4"
        - "*.cu3"
        - "*.cu3s"
        - "*.lan"
        - "*.im3"
        - "*.nii"
        - "*.nrrd"
        - "*.mxf"
        - "*.ogv"
        - "*.gvi"
        - "*.gvf"
        - "*.jdx"
        - "*.dx"
        - "*.jcamp"
        - "*.spc"
        - "*.asd"
        - "*.xls"
        - "*.ods"
        - "run.json"
        # A pattern cannot say "no extension", so these are the names that such data files have.
        - "data"
        - "raw"
        - "raw_[0-9]"
        - "*Reference"
        - "*_img"
        - "*_rdn"
        - "*_rfl"
  writers:
    - command: napari-hemo.write_image
      display_name: ENVI
      layer_types: [image]
      filename_extensions: [.hdr, .bil, .bip, .bsq]
    - command: napari-hemo.write_masks
      display_name: TIFF masks
      layer_types: [labels]
      filename_extensions: [.tif, .tiff]
    - command: napari-hemo.write_labels
      display_name: ENVI classification
      layer_types: [labels]
      filename_extensions: [.hdr, .bil, .bip, .bsq]
    - command: napari-hemo.write_scene
      display_name: Scene geometry
      layer_types: [surface+, vectors*, points*, image*, labels*, shapes*]
      filename_extensions: [.dxf, .obj, .ply, .csv]
    - command: napari-hemo.write_scene
      display_name: Scene geometry
      layer_types: [vectors+, points*]
      filename_extensions: [.dxf, .obj, .ply, .csv]
  sample_data:
    - key: blood_scene
      display_name: Blood among look-alikes (simulated cube)
      command: napari-hemo.sample_blood
    - key: spatter_scene
      display_name: Impact spatter (simulated scan)
      command: napari-hemo.sample_spatter
    - key: spatter_room
      display_name: Spatter in a room (three simulated scans)
      command: napari-hemo.sample_room
    - key: hand
      display_name: Hand with veins (simulated cube)
      command: napari-hemo.sample_hand
    - key: capsule_study
      display_name: Capsule study (simulated video)
      command: napari-hemo.sample_capsule_study
    - key: stain
      display_name: Stain on cloth (simulated photograph)
      command: napari-hemo.sample_stain
    - key: wipe
      display_name: Wiped stain (simulated video)
      command: napari-hemo.sample_wipe
  widgets:
    - command: napari-hemo.blood
      display_name: Blood detection
    - command: napari-hemo.explorer
      display_name: Cube explorer
    - command: napari-hemo.spatter
      display_name: Spatter analysis
    - command: napari-hemo.scene
      display_name: Scene reconstruction
    - command: napari-hemo.veins
      display_name: Vein detection
    - command: napari-hemo.capsule
      display_name: Capsule review
    - command: napari-hemo.stain_outline
      display_name: Stain outline
    - command: napari-hemo.stain_classifier
      display_name: Stain classifier
  menus:
    napari/layers/segment:
      - command: napari-hemo.blood
      - command: napari-hemo.veins
      - command: napari-hemo.stain_outline
    napari/layers/classify:
      - command: napari-hemo.capsule
      - command: napari-hemo.stain_classifier
    napari/layers/measure:
      - command: napari-hemo.explorer
      - command: napari-hemo.spatter
      - command: napari-hemo.scene
