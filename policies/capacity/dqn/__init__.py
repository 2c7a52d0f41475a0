"""`dqn`: a deep Q-network that reads recent metrics, and adds nodes, removes some or waits."""
