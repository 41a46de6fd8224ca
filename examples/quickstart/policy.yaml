apiVersion: v1
kind: MaskingPolicy
metadata: {name: order-pii}
spec:
  targets: [{topic: orders}]
  masks:
    - {path: email, with: email}
    - {path: card, with: partial, keepLast: 4}
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: positive-total}
spec: {type: Cel, celExpression: value.total > 0}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: order-checks}
spec:
  rules: [positive-total]
  targets: [{topic: orders}]
  actions: {report: {enabled: true}, block: {enabled: true}}
---
apiVersion: v1
kind: Route
metadata: {name: orders}
spec: {source: raw.orders, destination: orders, requires: [order-pii]}
