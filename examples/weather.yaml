# A hidden Markov model of daily weather. The numbers are made up for this example.
kind: hmm
states: [calm, storm]
start: [0.8, 0.2]
transitions:
  - [0.92, 0.08]
  - [0.20, 0.80]
emissions:
  - {family: normal, column: wind, mean: [4, 8], variance: [1.5, 4]}
  - family: categorical
    column: sky
    categories: [clear, grey]
    probabilities: [[0.8, 0.2], [0.2, 0.8]]
