"""The Agent Client Protocol client.

source          lists the routes to outside agents, and creates a provider for one
provider        runs a task's turns: prompt, steer, stop
session         the process, the handshake, and the dispatch of what the agent sends
updates         the agent's updates, as events (tool_calls merges the pieces of a call)
requests        the agent's requests: permission, files, forms
options         a session's mode, model and reasoning level
failures        an agent's errors, classified
launch          the program, its environment and its keys
launch_plan     a start in one workspace: trust, sandbox, and settings (agent_settings)
guard, hook     protected paths and deny rules, for what an agent does without asking
definition      an agent's TOML file
memory          what is stored about an agent
setup           check, install and sign in
"""
