package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hanse.dev/hanse/api/v1alpha1"
)

// The operations differ from RFC 6902 in what a missing path means. The library that has options for that pads a list up to any index
// that a patch names, and quotes values in its errors.
const (
	opAdd     = "add"
	opRemove  = "remove"
	opReplace = "replace"
)

var (
	pointerSyntax = regexp.MustCompile(`^/([^~]|~[01])*$`)
	unescape      = strings.NewReplacer("~1", "/", "~0", "~")
	errAbsent     = errors.New("there is nothing at that path; add sets a field whether it is there or not")
)

func applyOperation(object map[string]any, op v1alpha1.PatchOperation) error {
	value, err := operand(op)
	if err == nil {
		_, err = edit(object, op.Op, strings.Split(op.Path, "/")[1:], value)
	}
	if op.Op == opRemove && errors.Is(err, errAbsent) {
		return nil
	}
	return err
}

// edit returns node with the operation done at path. It changes nothing if it fails.
func edit(node any, op string, path []string, value any) (any, error) {
	step := unescape.Replace(path[0])
	if node == nil && op == opAdd {
		if node = (map[string]any{}); step == "-" {
			node = []any{}
		}
	}
	switch node := node.(type) {
	case map[string]any:
		return editMap(node, step, op, path[1:], value)
	case []any:
		return editList(node, step, op, path[1:], value)
	}
	if op == opAdd {
		return nil, fmt.Errorf("what should hold %q is neither a map nor a list", step)
	}
	return nil, errAbsent
}

func editMap(node map[string]any, key, op string, rest []string, value any) (_ any, err error) {
	item, found := node[key]
	switch {
	case !found && op != opAdd:
		return nil, errAbsent
	case len(rest) > 0:
		if value, err = edit(item, op, rest, value); err != nil {
			return nil, err
		}
	case op == opRemove:
		delete(node, key)
		return node, nil
	}
	node[key] = value
	return node, nil
}

func editList(node []any, step, op string, rest []string, value any) (_ any, err error) {
	i := len(node)
	if step != "-" {
		if i, err = strconv.Atoi(step); err != nil || i < 0 || strconv.Itoa(i) != step {
			return nil, fmt.Errorf("%q stands for an element of a list; give its index, or - to append", step)
		}
	}
	switch {
	case op == opAdd && len(rest) == 0 && i <= len(node):
		return slices.Insert(node, i, value), nil
	case i >= len(node) && op == opAdd:
		return nil, fmt.Errorf("the list has no element %s, because its length is %d", step, len(node))
	case i >= len(node):
		return nil, errAbsent
	case len(rest) > 0:
		if value, err = edit(node[i], op, rest, value); err != nil {
			return nil, err
		}
	case op == opRemove:
		return slices.Delete(node, i, i+1), nil
	}
	node[i] = value
	return node, nil
}
