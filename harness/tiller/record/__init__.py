"""The audit trail, its exports and insights, and the policy's history."""
