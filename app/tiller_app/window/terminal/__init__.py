"""The terminals below the side pane: shells, the dev command and background processes."""
