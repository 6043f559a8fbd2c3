"""LIFT, LIFTACE and LIFTPNL, which classify by the distances to each label's own centres."""
