# The nightly run, in Zürich.
perDeviceBatchSize: 4
gradient-accumulation-steps: "8"
gpu_count: 2
reference_learning_rate: 2e-4
reference_batch_size: 32
run:
  dataset_examples: 50k
  epochs: 2.5
  warmup_ratio: 3%
  drop_last: yes
  trainer: transformers
  trainer_version: 4.50
  max_steps: ~
