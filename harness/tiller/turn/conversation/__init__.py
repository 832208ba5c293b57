"""What surrounds a prompt: drafts, the queue, attachments, mentions, forms, forks."""
