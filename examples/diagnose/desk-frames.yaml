# What is on the desk from one frame to the next: it seldom changes.
# There are no emissions, since a classifier's predictions take their place.
kind: hmm
states: [cat, coffee, nothing]
start: [0.2, 0.2, 0.6]
transitions:
  - [0.98, 0.002, 0.018]
  - [0.002, 0.98, 0.018]
  - [0.01, 0.01, 0.98]
