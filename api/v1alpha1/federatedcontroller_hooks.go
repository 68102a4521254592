package v1alpha1

// Hooks are a controller's webhooks.
type Hooks struct {
	// Sync computes a parent's children and status for one member.
	Sync Hook `json:"sync"`
	// Finalize is called in place of sync while a parent is leaving a member, until it answers finalized: true.
	// +optional
	Finalize *Hook `json:"finalize,omitempty"`
	// Customize names the objects on the host that the other hooks get as related.
	// +optional
	Customize *Hook `json:"customize,omitempty"`
}

// HookVersion is a version of the hooks' wire format.
// +kubebuilder:validation:Enum=v1;v2
type HookVersion string

// The versions. V2 keys every namespaced object by namespace/name, and lets related objects come from any namespace.
const (
	HookV1 HookVersion = "v1"
	HookV2 HookVersion = "v2"
)

// Hook is one hook.
type Hook struct {
	// Version is that of the wire format.
	// +kubebuilder:default=v1
	// +optional
	Version HookVersion `json:"version,omitempty"`
	// Webhook is where to send requests.
	Webhook Webhook `json:"webhook"`
}

// Webhook is an HTTP endpoint.
// +kubebuilder:validation:XValidation:rule="has(self.url) ? !has(self.service) && !has(self.path) : has(self.service) && has(self.path)",message="give either url, or service and path"
// +kubebuilder:validation:XValidation:rule="!has(self.authorization) || !has(self.basicAuth)",message="give authorization or basicAuth, not both"
type Webhook struct {
	// URL is the whole address.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^\s/]\S*$`
	// +optional
	URL string `json:"url,omitempty"`
	// Service is a Service on the host.
	// +optional
	Service *ServiceReference `json:"service,omitempty"`
	// Path goes with service.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^/\S*$`
	// +optional
	Path string `json:"path,omitempty"`
	// Timeout bounds one call, not counting a large reply's wait to be read. Default, and 0: 10s.
	// +optional
	Timeout *Duration `json:"timeout,omitempty"`
	// CABundle holds the authorities that sign the server's certificate. Default: the system's.
	// +optional
	CABundle *CABundle `json:"caBundle,omitempty"`
	// Authorization sends a token.
	// +optional
	Authorization *Authorization `json:"authorization,omitempty"`
	// BasicAuth sends a user name and a password.
	// +optional
	BasicAuth *BasicAuth `json:"basicAuth,omitempty"`
	// ClientTLS presents a client certificate.
	// +optional
	ClientTLS *ClientTLS `json:"clientTLS,omitempty"`
}

// ObjectName names a namespaced object on the host.
type ObjectName struct {
	// Name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace is its namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
}

// ServiceReference names a Service and its port.
type ServiceReference struct {
	ObjectName `json:",inline"`

	// Port is the Service's port. Default: 80.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`
	// Protocol is http, the default, or https.
	// +kubebuilder:validation:Enum=http;https
	// +optional
	Protocol string `json:"protocol,omitempty"`
}

// CABundle holds certificates in PEM form, or says where they are.
// +kubebuilder:validation:XValidation:rule="[has(self.inline), has(self.secretRef), has(self.configMapRef)].exists_one(given, given)",message="give one of inline, secretRef and configMapRef"
type CABundle struct {
	// Inline holds the certificates.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	Inline string `json:"inline,omitempty"`
	// SecretRef names a Secret that holds them.
	// +optional
	SecretRef *BundleKey `json:"secretRef,omitempty"`
	// ConfigMapRef names a ConfigMap that holds them.
	// +optional
	ConfigMapRef *BundleKey `json:"configMapRef,omitempty"`
}

// BundleKey names the entry that holds certificates.
type BundleKey struct {
	ObjectName `json:",inline"`

	// Key is the entry. Default: ca.crt.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Key string `json:"key,omitempty"`
}

// Authorization is the header of that name.
type Authorization struct {
	// Type is the word before the token. Default: Bearer.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-A-Za-z0-9._]+$`
	// +optional
	Type string `json:"type,omitempty"`
	// SecretRef names the token.
	SecretRef TokenKey `json:"secretRef"`
}

// TokenKey names the entry of a Secret that holds a token.
type TokenKey struct {
	ObjectName `json:",inline"`

	// Key is the entry.
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// BasicAuth names a user name and a password.
type BasicAuth struct {
	// SecretRef names the Secret that holds them.
	SecretRef ObjectName `json:"secretRef"`
	// UsernameKey is the user name's entry. Default: username.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	UsernameKey string `json:"usernameKey,omitempty"`
	// PasswordKey is the password's entry. Default: password.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PasswordKey string `json:"passwordKey,omitempty"`
}

// ClientTLS names a client certificate and its key.
type ClientTLS struct {
	// SecretRef names the Secret that holds them.
	SecretRef ObjectName `json:"secretRef"`
	// CertKey is the certificate's entry. Default: tls.crt.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	CertKey string `json:"certKey,omitempty"`
	// PrivateKeyKey is the key's entry. Default: tls.key.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PrivateKeyKey string `json:"privateKeyKey,omitempty"`
}
