package hooks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/webhook"
)

// config is one version of a FederatedController, ready for use. It never changes.
type config struct {
	spec       *v1alpha1.FederatedControllerSpec
	generation int64
	// json is the controller as hooks get it.
	json   []byte
	digest uint64

	parents placement.Selector
	// selector is a name for parents that lasts across restarts.
	selector                  string
	placed                    placed
	sync, finalize, customize *webhook.Client
	// invalid is why no parent can be worked on.
	invalid error
}

// placed is a compiled placement, with a name for it that lasts across restarts.
type placed struct {
	rule *placement.Rule
	id   string
}

// published returns the controller without what Hanse writes to it.
func published(c *v1alpha1.FederatedController) *v1alpha1.FederatedController {
	return &v1alpha1.FederatedController{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindFederatedController},
		ObjectMeta: metav1.ObjectMeta{
			Name: c.Name, UID: c.UID, Generation: c.Generation, CreationTimestamp: c.CreationTimestamp, Labels: c.Labels, Annotations: c.Annotations,
		},
		Spec: c.Spec,
	}
}

func newConfig(controller *v1alpha1.FederatedController, host client.Reader) *config {
	controller = published(controller).DeepCopy()
	c := &config{spec: &controller.Spec, generation: controller.Generation, json: encode(controller), digest: digestOf(controller)}
	for i := range c.spec.ChildResources {
		strategy := &c.spec.ChildResources[i].UpdateStrategy
		strategy.Method = cmp.Or(strategy.Method, v1alpha1.UpdateOnDelete)
	}
	c.sync = webhook.New(c.spec.Hooks.Sync, host)
	if hook := c.spec.Hooks.Finalize; hook != nil {
		c.finalize = webhook.New(*hook, host)
	}
	if hook := c.spec.Hooks.Customize; hook != nil {
		c.customize = webhook.New(*hook, host)
	}
	if c.parents, c.invalid = placement.CompileSelector("parentResource.labelSelector", c.spec.ParentResource.LabelSelector); c.invalid == nil {
		c.placed, c.invalid = compilePlacement(c.spec.Placement, "")
	}
	if len(c.parents) > 0 {
		c.selector = lasting(c.parents.String())
	}
	return c
}

// hookNames has the order of config.hooks.
var hookNames = []string{"sync", "finalize", "customize"}

func (c *config) hooks() []*webhook.Client { return []*webhook.Client{c.sync, c.finalize, c.customize} }

func (c *config) checkCredentials(ctx context.Context) error {
	for i, hook := range c.hooks() {
		if hook == nil {
			continue
		}
		if err := hook.Check(ctx); err != nil {
			return fmt.Errorf("hooks.%s.webhook.%w", hookNames[i], err)
		}
	}
	return nil
}

func (c *config) close() {
	for _, hook := range c.hooks() {
		if hook != nil {
			hook.Close()
		}
	}
}

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// Narrow returns a controller's placement for a parent with this value of the annotation hanse.dev/cluster-selector.
func Narrow(e v1alpha1.Eligibility, selector string) (v1alpha1.Placement, error) {
	p := v1alpha1.Placement{Eligibility: *e.DeepCopy()}
	requirements, err := labels.ParseToRequirements(selector)
	if err != nil || slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return operators[r.Operator()] == "" }) {
		return p, fmt.Errorf("the annotation %s must be a label selector such as region=eu,tier!=test", v1alpha1.AnnotationClusterSelector)
	}
	for _, r := range requirements {
		p.ClusterSelector = cmp.Or(p.ClusterSelector, &v1alpha1.LabelSelector{})
		p.ClusterSelector.MatchExpressions = append(p.ClusterSelector.MatchExpressions,
			v1alpha1.LabelRequirement{Key: r.Key(), Operator: operators[r.Operator()], Values: r.ValuesUnsorted()})
	}
	return p, nil
}

func compilePlacement(e v1alpha1.Eligibility, selector string) (placed, error) {
	p, err := Narrow(e, selector)
	if err != nil {
		return placed{}, err
	}
	rule, err := placement.Compile(p)
	p.RemovalDelay = nil
	return placed{rule, lasting(p)}, err
}

// lasting returns a digest that may be stored.
func lasting[T any](value T) string {
	sum := sha256.Sum256(encode(value))
	return fmt.Sprintf("%x", sum[:6])
}

func resourceOf(r v1alpha1.ResourceRule) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(r.APIVersion, "").GroupVersion().WithResource(r.Resource)
}

// everything is the index.Tailoring of a hook, which may read anything that it is sent.
type everything struct{}

var readsEverything = &placement.Reads{Everything: true}

func (everything) Reads() *placement.Reads                   { return readsEverything }
func (everything) MemberMatters(_, _ *placement.Member) bool { return true }

func (everything) NodeMatters(_ *placement.Member, old, cur placement.Match) bool {
	return old.Node == nil || cur.Node == nil || !old.Node.Equal(cur.Node)
}
