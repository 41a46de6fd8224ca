apiVersion: v1
kind: MaskingPolicy
metadata: {name: tagged-fields}
spec:
  targets: [{topic: customers}]
  masks: [{tag: PII, with: redact}]
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: avro-only}
spec:
  rules: [enforce_avro]
  targets: [{topic: customers}]
  actions: {block: {enabled: true}}
---
apiVersion: v1
kind: Route
metadata: {name: customers}
spec: {source: raw.customers, destination: customers, requires: [tagged-fields]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: tagged-fields-are-masked}
spec:
  record: {topic: customers, schema: customer.avsc, value: {id: 7, email: ada@example.org, born: 1990-12-10}}
  expect: {outcome: forward, value: {id: 7, email: "****", born: 1970-01-01}}
