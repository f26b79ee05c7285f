project:
  type: website
  output-dir: _docs

execute:
  enabled: false

format:
  html:
    from: markdown-smart  # or --flag becomes a dash
    theme: cosmo
    tbl-colwidths: false
    css: styles.css
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid:
      body-width: 960px
      margin-width: 150px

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
          - section: Foundations
            contents:
              - 00_files.ipynb
              - 01_settings.ipynb
              - 02_backend.ipynb
              - 03_ops.ipynb
          - section: Data
            contents:
              - 04_tokenizers.ipynb
              - 05_text.ipynb
              - 06_catalogue.ipynb
              - 07_shards.ipynb
              - 08_foreign_data.ipynb
              - 09_splits.ipynb
              - 10_data.ipynb
              - 11_batches.ipynb
          - section: Models
            contents:
              - 12_tensors.ipynb
              - 13_layers.ipynb
              - 14_model.ipynb
              - 15_gpt2.ipynb
              - 16_grug.ipynb
              - 17_griffin.ipynb
              - 18_architectures.ipynb
          - section: Training
            contents:
              - 19_optimizers.ipynb
              - 20_schedules.ipynb
              - 21_train_step.ipynb
              - 22_train_loop.ipynb
          - section: Scoring and shrinking
            contents:
              - 23_eval_bpb.ipynb
              - 24_sampling.ipynb
              - 25_diagnostics.ipynb
              - 26_quantization.ipynb
              - 27_artifact.ipynb
              - 28_byte_budget.ipynb
          - section: Files and logs
            contents:
              - 29_checkpoints.ipynb
              - 30_tracking.ipynb
              - 31_mirror.ipynb
              - 32_plots.ipynb
              - 33_golf_files.ipynb
              - 34_huggingface.ipynb
          - section: Whole runs
            contents:
              - 35_presets.ipynb
              - 36_config.ipynb
              - 37_sizing.ipynb
              - 38_run_folder.ipynb
              - 39_loading.ipynb
              - 40_golf_env.ipynb
              - 41_experiment.ipynb
              - 42_commands.ipynb
          - section: Many runs
            contents:
              - 43_sweep_file.ipynb
              - 44_trials.ipynb
              - 45_sweep.ipynb
              - 46_compare.ipynb
          - section: Ways in
            contents:
              - 47_api.ipynb
              - 48_cli.ipynb
              - 49_session.ipynb
              - 50_live_plots.ipynb
              - 51_widget.ipynb
              - 52_playground.ipynb
      - section: How to
        contents:
          - howto/own_text.ipynb
          - howto/parameter_golf.ipynb
          - howto/finetune_gpt2.ipynb
          - howto/sweeps.ipynb
          - howto/several_machines.ipynb
          - howto/extending.ipynb
      - section: Reference
        contents:
          - reference/commands.ipynb
          - reference/python.ipynb
          - reference/settings.ipynb
          - reference/formats.ipynb
          - reference/limits.ipynb
          - reference/migrating.ipynb
      - benchmarks.ipynb
