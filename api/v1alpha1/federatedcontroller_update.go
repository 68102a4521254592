package v1alpha1

// UpdateMethod is a way to update a child.
// +kubebuilder:validation:Enum=OnDelete;Recreate;InPlace;RollingRecreate;RollingInPlace
type UpdateMethod string

// The update methods. The rolling ones move one child of a parent at a time in each member, in the hook's order.
const (
	UpdateOnDelete        UpdateMethod = "OnDelete"
	UpdateRecreate        UpdateMethod = "Recreate"
	UpdateInPlace         UpdateMethod = "InPlace"
	UpdateRollingRecreate UpdateMethod = "RollingRecreate"
	UpdateRollingInPlace  UpdateMethod = "RollingInPlace"
)

// UpdateStrategy says how children of one resource are updated.
// +kubebuilder:validation:XValidation:rule="!has(self.statusChecks) || !has(self.statusChecks.conditions) || has(self.method) && self.method.startsWith('Rolling')",message="statusChecks need the method RollingRecreate or RollingInPlace"
type UpdateStrategy struct {
	// Method is how. Default: OnDelete, which never touches a child that exists.
	// +kubebuilder:validation:MaxLength=15
	// +optional
	Method UpdateMethod `json:"method,omitempty"`
	// StatusChecks must hold for every updated child before a rolling update moves the next.
	// +optional
	StatusChecks StatusChecks `json:"statusChecks,omitzero"`
}

// StatusChecks are requirements on a child's status.
type StatusChecks struct {
	// Conditions must all be there.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	Conditions []ConditionCheck `json:"conditions,omitempty"`
}

// ConditionCheck asks for one of a child's status.conditions.
type ConditionCheck struct {
	// Type is the condition's type.
	// +kubebuilder:validation:MaxLength=316
	Type string `json:"type"`
	// Status is the status that it must have. Default: any.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Status *string `json:"status,omitempty"`
	// Reason is the reason that it must have. Default: any.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Reason *string `json:"reason,omitempty"`
}
