"""The order of the gangs that wait, and who may displace whom: by priority, and by share."""
