# GPUs for the planner's tests, as an operator's catalogue file. They are so slow beside their links and their host
# that time goes with arithmetic, whatever the fitted constants are.
gpus:
  - &slow
    name: slow
    memory_bytes: 64GiB
    dense_half_tflops: 1
    memory_bandwidth_gb_s: 100
    interconnect_gb_s_one_way: 1000
    typical_network_gbps: 8000
  - {<<: *slow, name: twin}
  - {<<: *slow, name: fast, dense_half_tflops: 4, memory_bandwidth_gb_s: 400}
  - {<<: *slow, name: old, supports_bf16: false}
  - {name: no-flops, memory_bytes: 64GiB, memory_bandwidth_gb_s: 100}
  - {name: no-bandwidth, memory_bytes: 64GiB, dense_half_tflops: 1}
