apiVersion: v1
kind: MaskingPolicy
metadata: {name: order-pii}
spec:
  targets: [{topic: orders}]
  masks:
    - {path: email, with: hash}
    - {path: card, with: partial, keepLast: 4}
---
apiVersion: v1
kind: Route
metadata: {name: orders}
spec: {source: raw.orders, destination: orders, requires: [order-pii]}
