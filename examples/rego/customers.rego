package kafka

filter if input.country in {"IR", "KP"}

decision := {"masks": masks}

masks contains {"path": "card", "with": "partial", "keepLast": 4}

masks contains {"path": "email", "with": "email"} if not input.consent
