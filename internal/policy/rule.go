// Package policy decides what happens to each difference between Git and the
// cluster. It does no I/O.
package policy

import (
	"fmt"
	"time"
)

// Situation is how a difference came about. Its value is the rule's setting.
type Situation string

// The situations.
const (
	OnCreate Situation = "onCreate"
	OnUpdate Situation = "onUpdate"
	OnAdded  Situation = "onAdded"
)

// Action is what to do about a difference.
type Action string

// The actions.
const (
	Overwrite Action = "overwrite"
	Preserve  Action = "preserve"
	Fail      Action = "fail"
	Ignore    Action = "ignore"
	// Detect is no rule's: it is what becomes of the others while nothing may be written.
	Detect Action = "detect"
)

func (s Situation) defaultAction() Action {
	switch s {
	case OnCreate:
		return Fail
	case OnAdded:
		return Preserve
	default:
		return Overwrite
	}
}

func (a Action) validate() error {
	switch a {
	case Overwrite, Preserve, Fail, Ignore:
		return nil
	default:
		return fmt.Errorf("%q is not an action; use overwrite, preserve, fail or ignore", string(a))
	}
}

// Rule is one entry of the configuration's rules, as it is written. Every
// selector that is given must match; within one, any entry may.
type Rule struct {
	Paths      []string     `yaml:"paths" json:"Paths"`
	Syncs      []string     `yaml:"syncs" json:"Syncs"`
	Kinds      []string     `yaml:"kinds" json:"Kinds"`
	Namespaces []string     `yaml:"namespaces" json:"Namespaces"`
	Names      []string     `yaml:"names" json:"Names"`
	Labels     string       `yaml:"labels" json:"Labels"`
	Autoscaled bool         `yaml:"autoscaled" json:"Autoscaled"`
	Managers   []string     `yaml:"managers" json:"Managers"`
	By         ManagerClass `yaml:"by" json:"By"`
	Fields     []string     `yaml:"fields" json:"Fields"`

	OnCreate Action `yaml:"onCreate" json:"OnCreate"`
	OnUpdate Action `yaml:"onUpdate" json:"OnUpdate"`
	OnAdded  Action `yaml:"onAdded" json:"OnAdded"`
	Until    string `yaml:"until" json:"Until"`
}

// Until is when a preserved value ends. The zero value is never.
type Until struct {
	GitChanges bool
	After      time.Duration
}

func parseUntil(text string) (Until, error) {
	switch text {
	case "forever":
		return Until{}, nil
	case "git-changes":
		return Until{GitChanges: true}, nil
	}
	after, err := time.ParseDuration(text)
	if err != nil || after <= 0 {
		return Until{}, fmt.Errorf("%q is not an end; use git-changes, forever or a positive duration such as 90m or 48h", text)
	}
	return Until{After: after}, nil
}

// RuleError says which setting of which rule is wrong.
type RuleError struct {
	// Index counts from 0. Key is empty if the rule as a whole is wrong.
	Index int
	Key   string
	Err   error
}

func (e *RuleError) Error() string {
	if e.Key == "" {
		return fmt.Sprintf("rule %d: %v", e.Index+1, e.Err)
	}
	return fmt.Sprintf("rule %d, %s: %v", e.Index+1, e.Key, e.Err)
}

func (e *RuleError) Unwrap() error { return e.Err }
