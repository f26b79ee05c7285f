project:
  type: website
  output-dir: _docs
  resources:
    - images/lab.png

execute:
  enabled: false

format:
  html:
    from: markdown-smart  # or --flag becomes a dash
    theme:
      light: cosmo
      dark: darkly
    respect-user-color-scheme: true
    tbl-colwidths: false
    css: styles.css
    include-after-body: search.html
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid:
      body-width: 960px
      margin-width: 170px

website:
  title: gptlab
  search: true
  page-navigation: true
  sidebar:
    style: docked
    collapse-level: 2
    contents:
      - text: Start here
        href: index.ipynb
      - section: The course
        contents:
          - section: Counting
            contents:
              - 00_tour.ipynb
              - 01_tokenizers.ipynb
              - 02_data.ipynb
          - section: Neural networks
            contents:
              - 03_arrays.ipynb
              - 04_backprop.ipynb
              - 05_gradients.ipynb
              - 06_mlp.ipynb
              - 07_optimizers.ipynb
              - 08_schedules.ipynb
          - section: Your GPT
            contents:
              - 09_attention.ipynb
              - 10_heads.ipynb
              - 11_transformer.ipynb
              - 12_generation.ipynb
              - 13_gpt2.ipynb
          - section: A better model
            contents:
              - 14_rotary.ipynb
              - 15_llama.ipynb
              - 16_model.ipynb
              - 17_muon.ipynb
              - 18_train_loop.ipynb
              - 19_induction.ipynb
          - section: Speed, search and scores
            contents:
              - 20_kernels.ipynb
              - 21_kv_cache.ipynb
              - 22_sweep.ipynb
              - 23_scaling.ipynb
              - 24_eval_bpb.ipynb
          - section: After pre-training
            contents:
              - 25_finetuning.ipynb
              - 26_quantization.ipynb
              - 27_chat.ipynb
              - 28_playground.ipynb
      - section: How to
        contents:
          - howto/own_text.ipynb
          - howto/overnight.ipynb
          - howto/did_it_help.ipynb
          - howto/papers.ipynb
          - howto/research.ipynb
          - howto/own_loop.ipynb
          - howto/record.ipynb
          - howto/parameter_golf.ipynb
          - howto/finetune.ipynb
          - howto/chat.ipynb
          - howto/preferences.ipynb
          - howto/hand_over.ipynb
          - howto/llama_cpp.ipynb
          - howto/sweeps.ipynb
          - howto/several_machines.ipynb
          - howto/extending.ipynb
      - section: Reference
        contents:
          - reference/glossary.ipynb
          - reference/commands.ipynb
          - reference/python.ipynb
          - reference/settings.ipynb
          - reference/formats.ipynb
          - reference/limits.ipynb
          - reference/migrating.ipynb
      - benchmarks.ipynb
      - section: The package
        contents:
          - api.ipynb
          - cli.ipynb
          - architectures.ipynb
          - layers.ipynb
          - ops.ipynb
          - masked_attention.ipynb
          - tensors.ipynb
          - bare_matrices.ipynb
          - backend.ipynb
          - section: data
            contents:
              - data/config.ipynb
              - data/sources.ipynb
              - data/rows.ipynb
              - data/tables.ipynb
              - data/documents.ipynb
              - data/catalogue.ipynb
              - data/split_rules.ipynb
              - data/splits.ipynb
              - data/tokenizers.ipynb
              - data/tokenizer_rules.ipynb
              - data/tokenizer_files.ipynb
              - data/shards.ipynb
              - data/fingerprints.ipynb
              - data/decontamination.ipynb
              - data/contamination.ipynb
              - data/older_leaks.ipynb
              - data/token_formats.ipynb
              - data/prepared.ipynb
              - data/chat.ipynb
              - data/chat_tokens.ipynb
              - data/tasks.ipynb
              - data/prompts.ipynb
              - data/pairs.ipynb
              - data/datasets.ipynb
              - data/preparation.ipynb
          - section: nn
            contents:
              - nn/gpt2.ipynb
              - nn/llama.ipynb
              - nn/grug.ipynb
              - nn/griffin.ipynb
              - nn/echo.ipynb
              - nn/induction_init.ipynb
              - nn/ensemble.ipynb
              - nn/ngrams.ipynb
              - nn/losses.ipynb
              - nn/objectives.ipynb
              - nn/state_check.ipynb
              - nn/lora.ipynb
              - nn/precision.ipynb
              - nn/hooks.ipynb
              - nn/sharding.ipynb
              - nn/optax_bridge.ipynb
              - nn/optimizer_registry.ipynb
          - section: kernels
            contents:
              - kernels/dispatch.ipynb
              - kernels/cpu.ipynb
              - kernels/in_numpy.ipynb
          - section: training
            contents:
              - training/config.ipynb
              - training/param_groups.ipynb
              - training/clipping.ipynb
              - training/adamh.ipynb
              - training/step.ipynb
              - training/stepper.ipynb
              - training/supervisor.ipynb
              - training/clock.ipynb
              - training/loop.ipynb
              - training/checkpoints.ipynb
              - training/trackers.ipynb
              - training/mirror.ipynb
              - training/diagnostics.ipynb
          - section: evaluation
            contents:
              - evaluation/evaluator.ipynb
              - evaluation/metrics.ipynb
              - evaluation/baselines.ipynb
              - evaluation/generation.ipynb
              - evaluation/decoding.ipynb
              - evaluation/batching.ipynb
              - evaluation/detokenizer.ipynb
              - evaluation/likelihood.ipynb
              - evaluation/preferences.ipynb
              - evaluation/dynamic.ipynb
          - saved_model.ipynb
          - section: quant
            contents:
              - quant/budget.ipynb
              - quant/artifact.ipynb
              - quant/int8.ipynb
          - section: interop
            contents:
              - interop/hf.ipynb
              - interop/hf_tokenizers.ipynb
              - interop/gguf.ipynb
              - interop/golf.ipynb
              - interop/peft.ipynb
              - interop/onnx.ipynb
              - interop/page.ipynb
              - interop/web_runtime.ipynb
          - section: run
            contents:
              - run/presets.ipynb
              - run/auto_config.ipynb
              - run/request.ipynb
              - run/config.ipynb
              - run/paths.ipynb
              - run/spec.ipynb
              - run/memory.ipynb
              - run/machine_speed.ipynb
              - run/folder.ipynb
              - run/origin.ipynb
              - run/load.ipynb
              - run/provenance.ipynb
              - run/idle.ipynb
              - run/setup.ipynb
              - run/preferences.ipynb
              - run/new_tokens.ipynb
              - run/finish.ipynb
              - run/resume.ipynb
              - run/callbacks.ipynb
              - run/results.ipynb
              - run/advice.ipynb
              - run/golf_compat.ipynb
          - section: commands
            contents:
              - commands/train.ipynb
              - commands/dry_run.ipynb
              - commands/evaluate.ipynb
              - commands/sample.ipynb
              - commands/chat.ipynb
              - commands/likelihood.ipynb
              - commands/tasks.ipynb
              - commands/exact_match.ipynb
              - commands/harness.ipynb
              - commands/convert.ipynb
              - commands/quantize.ipynb
              - commands/info.ipynb
              - commands/inspect.ipynb
              - commands/check_model.ipynb
              - commands/check_machine.ipynb
              - commands/own_loop.ipynb
          - section: experiments
            contents:
              - experiments/search_space.ipynb
              - experiments/sweep.ipynb
              - experiments/study.ipynb
              - experiments/workers.ipynb
              - experiments/ablation.ipynb
              - experiments/compare.ipynb
              - experiments/verdicts.ipynb
              - experiments/paper.ipynb
              - experiments/research.ipynb
              - experiments/referee.ipynb
              - experiments/idea_file.ipynb
              - experiments/judged_run.ipynb
              - experiments/isolation.ipynb
              - experiments/ledger.ipynb
              - experiments/scaling.ipynb
          - section: server
            contents:
              - server/command.ipynb
              - server/app.ipynb
              - server/protocol.ipynb
              - server/responses.ipynb
              - server/engine.ipynb
          - section: ui
            contents:
              - ui/widget.ipynb
              - ui/state.ipynb
              - ui/session.ipynb
              - ui/forms.ipynb
              - ui/tabs.ipynb
              - ui/chat.ipynb
              - ui/components.ipynb
          - section: core
            contents:
              - core/files.ipynb
              - core/outputs.ipynb
              - core/logging.ipynb
              - core/settings.ipynb
              - core/migration.ipynb
              - core/downloads.ipynb
              - core/plugins.ipynb
              - core/devices.ipynb
              - core/runtime.ipynb
              - core/compile_cache.ipynb
              - core/cpp_extension.ipynb
              - core/reports.ipynb
              - core/plots.ipynb
