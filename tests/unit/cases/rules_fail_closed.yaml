apiVersion: v1
kind: DataQualityRule
metadata: {name: total}
spec:
  type: Cel
  celExpression: value.total > 0
---
apiVersion: v1
kind: DataQualityRule
metadata: {name: flag}
spec:
  type: Cel
  celExpression: value.flag
  customErrorMessage: the flag must be on
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: p}
spec:
  rules: [total]
  targets: [{topic: t}]
  actions: {block: {enabled: true}}
---
apiVersion: v1
kind: DataQualityPolicy
metadata: {name: q}
spec:
  rules: [flag]
  targets: [{topic: flags}]
  actions: {}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: missing-field}
spec:
  record: {topic: t, value: {id: 7}}
  expect: {outcome: block, violations: {p: [total]}, reasons: [value.total is missing]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: wrong-type}
spec:
  record: {topic: t, value: {total: '7'}}
  expect: {outcome: block, reasons: [does not apply to string and int]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: null-is-not-absent}
spec:
  record: {topic: t, value: {total: null}}
  expect: {outcome: block, reasons: [does not apply to null_type and int]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: not-a-boolean}
spec:
  record: {topic: flags, value: {flag: 1}}
  expect:
    outcome: forward
    violations: {q: [flag]}
    reasons: ['the flag must be on (value.flag is of type int, not a boolean)']
---
apiVersion: v1
kind: PolicyTest
metadata: {name: undecodable}
spec:
  record: {topic: t, rawValue: '{"total": 1,}'}
  expect: {outcome: block, rawValue: '{"total": 1,}', reasons: ['not JSON: expected a quoted name at byte 12']}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-empty-value-is-no-tombstone}
spec:
  record: {topic: t, rawValue: ''}
  expect: {outcome: block, reasons: [it is empty]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-tombstone-skips-the-rules}
spec:
  record: {topic: t, key: k, value: null}
  expect: {outcome: forward, violations: {}, value: null}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: rules-see-the-last-of-a-repeated-key}
spec:
  record: {topic: t, rawValue: '{"total": 1, "tot\u0061l": -1}'}
  expect: {outcome: block}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: and-not-the-first}
spec:
  record: {topic: t, rawValue: '{"total": -1, "total": 1}'}
  expect: {outcome: forward}
