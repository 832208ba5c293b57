"""The Decisions, Insights, Policy and Settings pages, and the first screen's set-up."""
