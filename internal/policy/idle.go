package policy

import (
	"fmt"
	"iter"
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
)

// ListUnmatchedRules says which rules can have no effect on any of the given objects, which come with Git's content.
func (p *Policy) ListUnmatchedRules(objects iter.Seq2[Subject, map[string]any]) []string {
	selecting, reaching := map[*compiled]bool{}, map[*compiled]bool{}
	for subject, content := range objects {
		// Whether it is autoscaled only a cluster can say.
		subject.Autoscaled = true
		for _, rule := range p.ofKind(subject.ID.GroupKind()).rules {
			if !reaching[rule] && rule.selects(subject) {
				// A field that is added is one that Git lacks.
				selecting[rule], reaching[rule] = true, len(rule.fields) == 0 || len(rule.actions) == 0 || rule.OnAdded != "" ||
					slices.ContainsFunc(rule.fields, func(pattern field.Path) bool { return pattern.MatchesAnyValue(content) })
			}
		}
	}
	var idle []string
	for _, rule := range p.rules {
		if !selecting[rule] {
			idle = append(idle, fmt.Sprintf("%s matches no object; check its selectors", rule.origin))
		} else if !reaching[rule] {
			idle = append(idle, fmt.Sprintf("%s matches no field that Git declares in its objects; check its fields, or use onAdded", rule.origin))
		}
	}
	return idle
}
