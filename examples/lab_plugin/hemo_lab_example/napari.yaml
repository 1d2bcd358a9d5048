name: hemo-lab-example
display_name: Lab example
contributions:
  commands:
    - id: hemo-lab-example.describe
      title: Describe a cube
      python_name: hemo_lab_example.widget:describe_cube
    - id: hemo-lab-example.brightness
      title: Measure brightness
      python_name: hemo_lab_example.brightness:measure_brightness
  widgets:
    - command: hemo-lab-example.brightness
      display_name: Measure brightness
      autogenerate: true
    - command: hemo-lab-example.describe
      display_name: Describe a cube
