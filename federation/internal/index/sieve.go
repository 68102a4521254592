package index

import (
	"k8s.io/apimachinery/pkg/selection"

	"hanse.dev/hanse/federation/internal/placement"
)

// term is a fact about a member or a node, or a way in which one changes.
type term struct {
	kind       termKind
	key, value string
}

type termKind uint8

const (
	// always holds of every object, and is part of every change.
	always termKind = iota
	named
	// labelIs and labelExists are part of a change if they start or cease to hold.
	labelIs
	labelExists
	labelChanged
	annotationChanged
	// wholly is a change that may matter to whatever the object could match: it comes, it goes, or its taints change.
	wholly
)

// slot pairs an anchor, of which an object must have one for an item to match it, with a change that can alter the item's answer.
type slot struct{ anchor, change term }

// maxSlots bounds the product of an item's anchors and changes.
const maxSlots = 1024

// sieve finds the items that a change may affect, at a cost that does not depend on the other items.
type sieve[T comparable] map[slot]map[T]struct{}

// add files an item, and returns what remove needs.
func (s sieve[T]) add(item T, anchors, changes []term) []slot {
	slots := make([]slot, 0, len(anchors)+len(changes))
	for _, anchor := range anchors {
		slots = append(slots, slot{anchor, term{kind: wholly}})
	}
	if len(anchors)*len(changes) > maxSlots {
		anchors = []term{{kind: always}}
	}
	for _, anchor := range anchors {
		for _, change := range changes {
			slots = append(slots, slot{anchor, change})
		}
	}
	for _, at := range slots {
		if s[at] == nil {
			s[at] = map[T]struct{}{}
		}
		s[at][item] = struct{}{}
	}
	return slots
}

func (s sieve[T]) remove(item T, slots []slot) {
	for _, at := range slots {
		if delete(s[at], item); len(s[at]) == 0 {
			delete(s, at)
		}
	}
}

// find returns the items that are filed under one of the change's facts and one of its ways.
func (s sieve[T]) find(c *change) map[T]struct{} {
	found := map[T]struct{}{}
	for _, fact := range c.facts {
		for _, way := range c.ways {
			for item := range s[slot{fact, way}] {
				found[item] = struct{}{}
			}
		}
	}
	return found
}

// anchors chooses among a selector's requirements the one under which the fewest items are filed so far. Of parents that select
// env=prod and a tenant each, hardly any are then filed under env=prod.
func (s sieve[T]) anchors(selector placement.Selector) []term {
	best, least := []term{{kind: always}}, -1
	for i := range selector {
		if op := selector[i].Operator(); op == selection.NotIn || op == selection.DoesNotExist {
			continue
		}
		terms, filed := termsOf(selector[i:i+1]), 0
		for _, t := range terms {
			filed += len(s[slot{t, term{kind: wholly}}])
		}
		if least < 0 || filed < least {
			best, least = terms, filed
		}
	}
	return best
}

// termsOf returns the facts on which a selector's answer depends.
func termsOf(selector placement.Selector) (terms []term) {
	for i := range selector {
		values := selector[i].ValuesUnsorted()
		if len(values) == 0 {
			terms = append(terms, term{kind: labelExists, key: selector[i].Key()})
		}
		for _, value := range values {
			terms = append(terms, term{labelIs, selector[i].Key(), value})
		}
	}
	return terms
}

func keyed(kind termKind, keys []string) []term {
	terms := make([]term, len(keys))
	for i, key := range keys {
		terms[i] = term{kind: kind, key: key}
	}
	return terms
}

// change describes one event to a sieve.
type change struct {
	// facts held before the event, or hold after it.
	facts []term
	ways  []term
}

// changeOf compares the labels of one object. If whole is set they need no comparing: whatever they could match is found.
func changeOf(name string, old, cur map[string]string, whole bool) *change {
	c := &change{facts: []term{{kind: always}, {kind: named, key: name}}, ways: []term{{kind: always}}}
	for key, value := range old {
		is, exists := term{labelIs, key, value}, term{kind: labelExists, key: key}
		c.facts = append(c.facts, is, exists)
		if now, stays := cur[key]; !stays {
			c.ways = append(c.ways, is, exists, term{kind: labelChanged, key: key})
		} else if now != value {
			c.ways = append(c.ways, is, term{kind: labelChanged, key: key})
		}
	}
	for key, value := range cur {
		is, exists := term{labelIs, key, value}, term{kind: labelExists, key: key}
		if before, was := old[key]; !was {
			c.facts, c.ways = append(c.facts, is, exists), append(c.ways, is, exists, term{kind: labelChanged, key: key})
		} else if before != value {
			c.facts, c.ways = append(c.facts, is), append(c.ways, is)
		}
	}
	if whole {
		c.ways = []term{{kind: wholly}}
	}
	return c
}

func (c *change) annotations(old, cur map[string]string) {
	for key, value := range old {
		if now, stays := cur[key]; !stays || now != value {
			c.ways = append(c.ways, term{kind: annotationChanged, key: key})
		}
	}
	for key := range cur {
		if _, was := old[key]; !was {
			c.ways = append(c.ways, term{kind: annotationChanged, key: key})
		}
	}
}
