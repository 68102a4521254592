# The controller acts with its own rights. This policy asks whoever writes a FederatedResource's spec for the rights that the spec
# would borrow. Each authorizer call costs a third of what one expression may, so each has a validation of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hanse-tenants
  labels:
    app.kubernetes.io/name: hanse
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [hanse.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [federatedresources]
  matchConditions:
  # The API server alone sets the generation, and raises it with every change of the spec.
  - name: spec-changes
    expression: oldObject == null || object.metadata.generation != oldObject.metadata.generation
  # Most specs borrow nothing, and this spares them the validations. It must hold wherever one of those could fail.
  - name: may-borrow-rights
    expression: >-
      has(object.spec.sources) || has(object.spec.followDependencies) || has(object.spec.serviceAccountName) ||
      has(object.spec.conflictPolicy) ||
      has(object.spec.manifests) && !dyn(object.spec.manifests).all(m, !has(m.items) && has(m.apiVersion) &&
      m.apiVersion in ['v1', 'apps/v1', 'batch/v1', 'networking.k8s.io/v1', 'policy/v1', 'autoscaling/v2'])
  variables:
  - name: sources
    expression: "has(object.spec.sources) ? object.spec.sources : []"
  - name: manifests
    expression: "has(object.spec.manifests) ? dyn(object.spec.manifests) : []"
  - name: follows
    expression: has(object.spec.followDependencies) && object.spec.followDependencies
  - name: account
    expression: "has(object.spec.serviceAccountName) ? object.spec.serviceAccountName : ''"
  # The next four say whether a child may be of an RBAC kind. What cannot be told here counts as if it were.
  - name: rbacSources
    expression: variables.sources.exists(s, s.apiVersion.lowerAscii().contains('authorization.'))
  - name: unclearManifests
    expression: >-
      variables.manifests.exists(m, !has(m.apiVersion) || type(m.apiVersion) != string || m.apiVersion.contains('$('))
  - name: rbacManifests
    expression: variables.manifests.exists(m, m.apiVersion.lowerAscii().contains('authorization.'))
  - name: rbacInLists
    expression: >-
      variables.manifests.exists(m, has(m.items) && type(m.items) == list && m.items.exists(i,
      type(i) != map || has(i.items) || !has(i.apiVersion) || type(i.apiVersion) != string ||
      i.apiVersion.contains('$(') || i.apiVersion.lowerAscii().contains('authorization.')))
  validations:
  - expression: >-
      !(variables.follows || variables.sources.exists(s, s.apiVersion == 'v1' && s.kind == 'Secret')) ||
      authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    reason: Forbidden
    message: sources or followDependencies would read Secrets, so you need the right to get all secrets in this namespace
  - expression: >-
      !(variables.follows || variables.sources.exists(s, s.apiVersion == 'v1' && s.kind == 'ConfigMap')) ||
      authorizer.group('').resource('configmaps').namespace(request.namespace).check('get').allowed()
    reason: Forbidden
    message: sources or followDependencies would read ConfigMaps, so you need the right to get all configmaps in this namespace
  - expression: >-
      !(variables.follows || variables.sources.exists(s, s.apiVersion == 'v1' && s.kind == 'ServiceAccount')) ||
      authorizer.group('').resource('serviceaccounts').namespace(request.namespace).check('get').allowed()
    reason: Forbidden
    message: >-
      sources or followDependencies would read ServiceAccounts, so you need the right to get all serviceaccounts in this namespace
  - expression: >-
      variables.sources.all(s, s.apiVersion == 'v1' && s.kind in ['Secret', 'ConfigMap', 'ServiceAccount']) ||
      authorizer.group('*').resource('*').namespace(request.namespace).check('get').allowed()
    reason: Forbidden
    message: >-
      a source is not a v1 Secret, ConfigMap or ServiceAccount, so you need the right to get * in all API groups in this namespace
  - expression: >-
      variables.account == '' ||
      authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account)
      .check('impersonate').allowed()
    reason: Forbidden
    message: you need the right to impersonate the ServiceAccount that serviceAccountName names
    messageExpression: >-
      'you need the right to impersonate the ServiceAccount ' + request.namespace + '/' + variables.account +
      ', which serviceAccountName names'
  - expression: >-
      variables.account != '' ||
      !(has(object.spec.conflictPolicy) && object.spec.conflictPolicy == 'Adopt') ||
      authorizer.group('rbac.authorization.k8s.io').resource('roles').namespace(request.namespace).check('bind').allowed()
    reason: Forbidden
    message: for conflictPolicy Adopt, set serviceAccountName, or you need the right to bind roles in this namespace
  - expression: >-
      variables.account != '' ||
      !(variables.rbacSources || variables.unclearManifests || variables.rbacManifests || variables.rbacInLists) ||
      authorizer.group('rbac.authorization.k8s.io').resource('roles').namespace(request.namespace).check('bind').allowed()
    reason: Forbidden
    message: >-
      a child is of an RBAC kind, or has no plain apiVersion that shows otherwise;
      set serviceAccountName, or you need the right to bind roles in this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hanse-tenants
  labels:
    app.kubernetes.io/name: hanse
spec:
  policyName: hanse-tenants
  validationActions: [Deny]
