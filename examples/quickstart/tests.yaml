apiVersion: v1
kind: PolicyTest
metadata: {name: personal-data-is-masked}
spec:
  record:
    topic: orders
    value: {email: ada@example.org, card: "4111111111111111", total: 9.5}
  expect:
    outcome: forward
    value: {email: a****@example.org, card: "************1111", total: 9.5}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-refund-is-blocked}
spec:
  record: {topic: orders, value: {total: -1}}
  expect: {outcome: block, violations: {order-checks: [positive-total]}}
