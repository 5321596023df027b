# A motion sensor by a desk has gone off. Is anyone at home, or is it the cat again?
# The numbers are made up for this example.
name: desk
variables:
  Owner:
    states: [home, away]
    table: [0.3, 0.7]
  Desk:  # What the camera is looking at.
    states: [cat, coffee, nothing]
    parents: [Owner]
    table:
      home: [0.05, 0.55, 0.40]
      away: [0.25, 0.03, 0.72]
  Motion:
    states: [yes, no]
    parents: [Owner, Desk]
    table:
      home, cat: [0.97, 0.03]
      home, coffee: [0.85, 0.15]
      home, nothing: [0.60, 0.40]
      away, cat: [0.80, 0.20]
      away, coffee: [0.02, 0.98]
      away, nothing: [0.02, 0.98]
