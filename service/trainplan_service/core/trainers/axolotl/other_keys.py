"""What Axolotl's other keys do to memory, from its config schema at 0.21 and the keys of older examples."""

from trainplan_service.core.configs.reading.reading import effects
from trainplan_service.core.launchers.fsdp import read as read_fsdp

PLUGINS = {"LigerPlugin", "CutCrossEntropyPlugin", "LMEvalPlugin", "SwanLabPlugin"}  # modelled, or harmless
OTHER_KEYS = read_fsdp.OTHER_KEYS | effects(
    harmless="""
        base_model_* cls_model_config model_type type_of_model revision_of_model model_revision tokenizer_*
        trust_remote_code is_* strict output_dir hub_* hf_* push_dataset_to_hub special_tokens tokens eot_tokens
        added_tokens_overrides fix_untrained_tokens resize_token_embeddings_to_32x mean_resizing_embeddings
        shrink_embeddings reinit_weights experimental_skip_move_to_device low_cpu_mem_usage
        dataset* pretrain* streaming* shuffle_* skip_prepare_dataset num_dataset_shards_to_save dataloader_*
        chat_template* default_system_message train_on_inputs group_by_length remove_unused_columns
        excess_length_strategy min_sample_len max_prompt_len sample_packing_* pad_to_* curriculum_sampling
        multipack_real_batches batch_flattening balance_labels label_balance_* preprocess_iterable total_*
        eval_batch_size eval_sample_packing eval_steps evals_per_epoch eval_strategy evaluation_strategy eval_on_start
        eval_table_* eval_max_new_tokens eval_causal_lm_metrics lm_eval_* bench_* metric_for_best_model
        greater_is_better load_best_model_at_end early_stopping_patience loss_watchdog_*
        learning_rate lr_* cosine_* embedding_lr* weight_decay adam_* max_grad_norm torchdistx_path loraplus_*
        neftune_noise_alpha noisy_embedding_alpha seed full_determinism tf32 float32 debug local_rank world_size
        save_* saves_per_epoch resume_from_checkpoint auto_resume_from_checkpoints dynamic_checkpoint logging_*
        wandb_* use_wandb mlflow_* use_mlflow comet_* use_comet trackio_* use_trackio swanlab_* use_swanlab gradio_*
        otel_* use_otel_metrics use_tensorboard include_* profiler_* sync_profiler_* use_ray ray_* resources_per_worker
        ddp ddp_* gc_* torch_empty_cache_steps gradient_checkpointing_kwargs torch_compile_* flex_attn_compile_kwargs
        flash_attn_* fa_varlen_kwargs_in_collator sdpa_varlen heads_k_stride ring_attn_func scaling_softmax*
        lora_* peft_use_rslora peft_init_lora_weights peft_ensure_weight_tying peft_layers_pattern merge_*
        qlora_sharded_model_loading bnb_config_kwargs.* embeddings_skip_upcast quantize_moe_experts
        liger_* cut_cross_entropy* chunked_cross_entropy_num_chunks fsdp_config fsdp_version fsdp_final_state_dict_type
        fp32_norm* rl_beta dpo_* rpo_alpha orpo_alpha simpo_gamma cpo_alpha kto_* axolotl_config_path
    """,
    adds="""
        lora_modules_to_save lora_target_parameters lora_rank_pattern peft_use_dora peft_layer_replication
        peft_trainable_token_indices processor_type processor_kwargs image_* trl vllm ebft qat kd_* use_dft use_eaft
        selective_checkpointing eval_sequence_len do_causal_lm_eval do_bench_eval generate_samples mixlora_*
    """,
    saves="""
        unfrozen_parameters freeze_mm_modules peft_layers_to_transform lisa_* spectrum_* tiled_mlp* layer_offloading
        gptq model_quantization_config* precompute_ref_log_probs auto_find_batch_size optim_target_modules
        unsloth_* use_kernels ple_cpu_offload lora_on_cpu gpu_memory_limit max_memory device_map
    """,
    either="""
        fp8* optim_args overrides_of_model_* model_config model_kwargs rope_scaling reward_model process_reward_model
        num_labels expert_parallel_size experts_implementation use_scattermoe use_sonicmoe deepcompile s2_attention
        flash_optimum use_pose trainer_cls accelerator_config
    """,
    neither="relora* jagged_restart_* quantization export",
)  # fmt: skip
