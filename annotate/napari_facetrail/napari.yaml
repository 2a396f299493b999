name: facetrail
display_name: facetrail
categories: [Annotation, Visualization]
contributions:
  commands:
    - id: facetrail.project_panel
      title: Label pictures
      python_name: napari_facetrail.window.project_panel:ProjectPanel
    - id: facetrail.face_panel
      title: Face and keys
      python_name: napari_facetrail.window.face_panel:FacePanel
    - id: facetrail.timeline_panel
      title: Timeline
      python_name: napari_facetrail.window.timeline:TimelinePanel
    - id: facetrail.camera_panel
      title: Camera
      python_name: napari_facetrail.window.camera_panel:CameraPanel
    - id: facetrail.read_project
      title: Open a facetrail project
      python_name: napari_facetrail.contributions:project_reader
    - id: facetrail.read_tracks
      title: Review facetrail tracks
      python_name: napari_facetrail.contributions:tracks_reader
    - id: facetrail.sample
      title: A portrait with fitted landmarks
      python_name: napari_facetrail.contributions:fitted_portrait
  widgets:
    - command: facetrail.project_panel
      display_name: Label pictures
      default_dock_area: left
    - command: facetrail.face_panel
      display_name: Face and keys
      default_dock_area: right
    - command: facetrail.timeline_panel
      display_name: Timeline
      default_dock_area: bottom
    - command: facetrail.camera_panel
      display_name: Camera
      default_dock_area: right
  readers:
    - command: facetrail.read_project
      filename_patterns: ["*facetrail-project.json"]
      accepts_directories: true
    - command: facetrail.read_tracks
      filename_patterns: ["*.csv", "*.parquet"]
  sample_data:
    - command: facetrail.sample
      key: portrait
      display_name: Portrait with fitted landmarks
