float:
  any:
    - name: anear
      module: vibe.algorithms.anear
      constructor: Anear
      base_args: ["@metric"]
      singularity_image: anear
      ood: true
      disabled: false
      run_groups:
        auto:
          args: {}
          query_args: [[0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 5, 8, 16]]
