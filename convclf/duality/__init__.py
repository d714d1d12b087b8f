"""The duality gap: how far a candidate can be above the optimum.

A feasible dual point gives an affine function under each loss and constraint (a `Minorant`). Their
sum plus the penalty has a minimum in closed form, and that is a lower bound on the optimum.

- `multipliers` and `cones` keep each part's dual point feasible, and give its minorant.
- `penalty` gives the minimum.
- `lagrangian` adds them up. Nothing else enters the bound.
- `correction` proposes better dual points, by Newton's method. A poor one makes the gap large, and
  never wrongly small.
"""
