"""The flags of torchrun, which starts every trainer's command."""

from trainplan_service.core.configs.writing.launch import Launch

RENDEZVOUS_PORT = 29500  # torchrun's default


def torchrun_flags(launch: Launch) -> str:
    """Where a run has several nodes, the scheduler's file or the user sets NODE_RANK and MASTER_ADDR."""
    flags = f"--nnodes {launch.nodes} --nproc_per_node {launch.gpus_per_node}"
    if launch.nodes > 1:
        flags += f' --node_rank "$NODE_RANK" --master_addr "$MASTER_ADDR" --master_port {RENDEZVOUS_PORT}'
    return flags
