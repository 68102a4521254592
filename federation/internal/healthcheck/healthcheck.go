// Package healthcheck judges a child by a parent's CEL expressions.
//
// An evaluation has a cost limit, one that fails never makes a child ready or failed, and no message quotes a value of a Secret.
// A process whose parents have no check builds no CEL environment.
package healthcheck

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
)

// costLimit is what the API server allows one validation rule.
const costLimit = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable("self", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings())
})

// Check is a compiled entry of healthChecks. It is safe for concurrent use.
type Check struct {
	ready, failed cel.Program
}

type source struct{ ready, failed string }

// compiled lets the many parents that one chart makes share their programs, for as long as any of them has the check.
var compiled sync.Map // source to weak.Pointer[Check]

// Compile checks both expressions; failed may be empty. The same expressions give the same pointer. An error starts with the field.
func Compile(ready, failed string) (c *Check, err error) {
	key := source{ready, failed}
	known, _ := compiled.Load(key)
	if pointer, ok := known.(weak.Pointer[Check]); ok {
		if c = pointer.Value(); c != nil {
			return c, nil
		}
	}
	c = &Check{}
	if c.ready, err = program(ready); err != nil {
		return nil, fmt.Errorf("ready: %w", err)
	}
	if failed != "" {
		if c.failed, err = program(failed); err != nil {
			return nil, fmt.Errorf("failed: %w", err)
		}
	}
	pointer := weak.Make(c)
	compiled.Store(key, pointer)
	runtime.AddCleanup(c, func(key source) { compiled.CompareAndDelete(key, pointer) }, key)
	return c, nil
}

func program(expression string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if faults := issues.Errors(); len(faults) > 0 {
		at := faults[0].Location
		return nil, fmt.Errorf("line %d, column %d: %.300s", at.Line(), at.Column()+1, faults[0].Message)
	}
	if t := ast.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives a %s; it must give true or false", t)
	}
	// A call is charged after it has run, and one call of these can ask for more memory than there is.
	for _, name := range []string{"format", "join", "replace"} {
		if len(celast.MatchDescendants(celast.NavigateAST(ast.NativeRep()), celast.FunctionMatcher(name))) > 0 {
			return nil, fmt.Errorf("a health check cannot call %s; compare the parts, or use matches", name)
		}
	}
	return env.Program(ast, cel.CostLimit(costLimit), cel.CostTracking(sumCost{}))
}

// sumCost charges + by size. CEL charges one unit for lists, and for any operands whose type it does not know beforehand, as with
// every field of self. A value could then double at each step.
type sumCost struct{}

func (sumCost) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	if function != operators.Add {
		return nil
	}
	size := func(value ref.Val) (n types.Int) {
		if sizer, ok := value.(traits.Sizer); ok {
			n, _ = sizer.Size().(types.Int)
		}
		return n
	}
	if _, isList := result.(traits.Lister); isList {
		// Only the shorter counts, because map and filter append to their result.
		return new(uint64(max(1, min(size(args[0]), size(args[1])))))
	}
	return new(uint64(1 + size(result)/10))
}

// Check implements propagate.HealthCheck.
func (c *Check) Check(object map[string]any) (v1alpha1.MemberState, string) {
	generation, _, _ := unstructured.NestedInt64(object, "metadata", "generation")
	if observed, found, _ := unstructured.NestedInt64(object, "status", "observedGeneration"); found && observed < generation {
		return v1alpha1.StateProgressing, "its status describes an earlier generation"
	}
	if c.failed != nil {
		switch failed, err := evaluate(c.failed, object); {
		case err != nil:
			return v1alpha1.StateProgressing, "the health check's failed expression cannot be evaluated: " + err.Error()
		case failed:
			return v1alpha1.StateFailed, "the health check's failed expression is true"
		}
	}
	switch ready, err := evaluate(c.ready, object); {
	case err != nil:
		return v1alpha1.StateProgressing, "the health check's ready expression cannot be evaluated: " + err.Error()
	case !ready:
		return v1alpha1.StateProgressing, "the health check's ready expression is false"
	}
	return v1alpha1.StateReady, ""
}

func evaluate(p cel.Program, object map[string]any) (bool, error) {
	value, _, err := p.Eval(map[string]any{"self": object})
	switch {
	case err != nil && object["kind"] == "Secret":
		return false, errors.New("the cause is withheld, because it may quote the Secret")
	case err != nil:
		return false, fmt.Errorf("%.300s", err.Error())
	}
	result, ok := value.Value().(bool)
	if !ok {
		return false, fmt.Errorf("it gives a %s, not true or false", value.Type().TypeName())
	}
	return result, nil
}
