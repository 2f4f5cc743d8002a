"""RealAIGym's rules: leaderboards, closed-loop simulation, robustness and trajectory files.

realai.py has the documented functions that use them.
"""
