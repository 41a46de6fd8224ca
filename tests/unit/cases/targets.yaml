apiVersion: v1
kind: DataQualityRule
metadata: {name: customer-id}
spec:
  type: Cel
  celExpression: value.customerId.matches("[0-9]{8}")
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: order-checks}
spec:
  rules: [customer-id, enforce_avro]
  targets: [{cluster: gateway, topic: order-, patternType: PREFIXED}, {topic: "payments-*"}, {topic: exact}]
  actions: {mark: {enabled: true}}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: prefixed}
spec:
  record: {topic: order-eu, value: {customerId: '12'}}
  expect: {outcome: forward, violations: {order-checks: [customer-id, enforce_avro]}}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: trailing-star}
spec:
  record: {topic: payments-, value: {customerId: '12'}}
  expect: {outcome: forward, violations: {order-checks: [customer-id, enforce_avro]}}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: literal}
spec:
  record: {topic: exact, value: {customerId: '12'}}
  expect: {outcome: forward, violations: {order-checks: [customer-id, enforce_avro]}}
---
apiVersion: v1
kind: MaskingPolicy
metadata: {name: something-else}
spec: {targets: [{topic: exactly}], masks: [{path: name, with: redact}]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-literal-is-no-prefix}
spec:
  record: {topic: exactly, value: {customerId: '12'}}
  expect: {outcome: forward, violations: {}}
