# Made from charts/trueup by `make generate`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: trueup
    app.kubernetes.io/name: trueup
    app.kubernetes.io/version: 0.1.0
  name: trueup:trueup
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list], resourceNames: [trueup.leader]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - apiGroups:
    - '*'
    resources:
    - '*'
    verbs:
    - '*'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: trueup
    app.kubernetes.io/name: trueup
    app.kubernetes.io/version: 0.1.0
  name: trueup:trueup
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "trueup:trueup"}
subjects:
  - {kind: ServiceAccount, name: "trueup", namespace: "trueup-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: trueup
    app.kubernetes.io/name: trueup
    app.kubernetes.io/version: 0.1.0
  name: trueup:state
  namespace: trueup-system
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [events, secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [trueup.key]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [trueup.leader]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: trueup
    app.kubernetes.io/name: trueup
    app.kubernetes.io/version: 0.1.0
  name: trueup:state
  namespace: trueup-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "trueup:state"}
subjects:
  - {kind: ServiceAccount, name: "trueup", namespace: "trueup-system"}
