"""Recording a chain's work once, and replaying it without Python."""
