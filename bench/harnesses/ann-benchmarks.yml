float:
  any:
    - name: anear
      module: ann_benchmarks.algorithms.anear
      constructor: Anear
      base_args: ["@metric"]
      docker_tag: ann-benchmarks-anear
      disabled: false
      run_groups:
        auto:
          args: {}
          query_args: [[0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 5, 8, 16]]
