apiVersion: v1
kind: Route
metadata: {name: orders}
spec: {source: raw.orders, destination: orders}
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: positive-total}
spec: {type: Cel, celExpression: value.total > 0, customErrorMessage: the total must be positive}
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: customer-id}
spec: {type: Cel, celExpression: 'value.customerId.matches("^[0-9]{8}$")'}
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: customer-email}
spec: {type: Cel, celExpression: value.customer.email.isEmail()}
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: order-shape}
spec:
  type: JsonSchema
  schema:
    required: [orderId, status, items]
    properties:
      status: {enum: [placed, paid, shipped]}
      items: {minItems: 1, items: {properties: {quantity: {minimum: 1}}}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: payments}
spec:
  rules: [positive-total]
  targets: [{topic: orders}]
  actions: {report: {enabled: true}, block: {enabled: true}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: order-checks}
spec:
  rules: [customer-id, customer-email, order-shape]
  targets: [{topic: orders}]
  actions: {report: {enabled: true}, mark: {enabled: true}}
---
apiVersion: v1
kind: MaskingPolicy
metadata: {name: order-pii}
spec:
  targets: [{topic: orders}]
  keep: [orderId, customerId, createdAt, status, shipping, payment.method, items, total, currency]
  masks:
    - {path: customer.name, with: redact}
    - {path: customer.email, with: email}
    - {path: customer.phone, with: hash, keyEnv: TIDEGATE_DEMO_HASH_KEY}
    - {path: payment.card, with: partial, keepLast: 4}
