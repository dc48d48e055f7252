# Our own racks, in Zürich.
gpus:
  - name: acme-x1
    aliases: [ACME X1 96GB]
    memoryBytes: 96GiB
    dense-half-tflops: 800.5
    memory_bandwidth_gb_s: 3_000
    supports_bf16: yes
instances:
  - &rack {name: acme-rack-a, provider: acme, gpu: h100, gpus_per_node: 8, usd_per_hour: 14.50, price_date: "2026-01-31"}
  - <<: *rack
    name: acme-rack-b
    gpu: acme-x1
    host_memory_bytes: 2TB
    network_gbps: 1.6e+3
    region: null
models:
  - {name: acme/base-2b, hf_config: {model_type: llama, hidden_size: 2048, num_hidden_layers: 24}}
