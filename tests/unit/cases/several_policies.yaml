apiVersion: v1
kind: DataQualityRule
metadata: {name: a}
spec:
  type: Cel
  celExpression: value.a
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: b}
spec:
  type: Cel
  celExpression: value.b
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: c}
spec:
  type: Cel
  celExpression: value.c
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: d}
spec:
  type: Cel
  celExpression: value.d
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: p4-blocks}
spec:
  rules: [d]
  targets: [{topic: t}]
  actions: {block: {enabled: true}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: p3-blocks}
spec:
  rules: [c]
  targets: [{topic: t}]
  actions: {block: {enabled: true}, mark: {enabled: true}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: p1-marks}
spec:
  rules: [b, a]
  targets: [{topic: t}]
  actions: {mark: {enabled: true}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: p2-silent}
spec:
  rules: [a]
  targets: [{topic: t}]
  actions: {}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: all-failures-are-listed-in-the-policys-order}
spec:
  record: {topic: t, value: {a: false, b: false, c: true, d: true}, headers: {via: web}}
  expect:
    outcome: forward
    violations: {p1-marks: [b, a], p2-silent: [a]}
    headers: [[via, web], [conduktor.dataquality.violations, '{"p1-marks":["b","a"]}']]
---
apiVersion: v1
kind: PolicyTest
metadata: {name: the-first-blocker-by-name-stands-alone-and-nothing-is-marked}
spec:
  record: {topic: t, value: {a: false, b: false, c: false, d: false}}
  expect: {outcome: block, violations: {p3-blocks: [c]}, headers: []}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-incoming-mark-is-removed}
spec:
  record:
    topic: t
    value: {a: true, b: true, c: true, d: true}
    headers: [[conduktor.dataquality.violations, forged], [x, '1'], [x, null]]
  expect: {outcome: forward, violations: {}, headers: [[x, '1'], [x, null]]}
