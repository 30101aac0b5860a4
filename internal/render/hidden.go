package render

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// sensitiveTracker follows decrypted values through a build, by their text.
type sensitiveTracker struct {
	// secrets are the texts that no error may quote.
	secrets []string
	// hidden must not be shown in whatever object they end up in. sealed began in a Secret, which they leave only if the build copies.
	hidden, sealed []string
	// copies is whether it has replacements or vars, and cuts whether those may take a part of a value.
	copies, cuts bool
	// plainDocuments are the inputs as they are committed. plainScalars indexes them on demand.
	plainDocuments []*yaml.Node
	plainScalars   map[string]bool
}

func (s *sensitiveTracker) hide(sealed bool, values ...string) {
	for _, value := range values {
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if s.secrets = append(s.secrets, value); sealed {
			s.sealed = append(s.sealed, value)
		} else {
			s.hidden = append(s.hidden, value)
		}
	}
}

var copying = regexp.MustCompile(`(?i)\b(?:replacements|targets|objref)\b`)

// detectReplacements takes a part of the build's configuration.
func (s *sensitiveTracker) detectReplacements(text []byte) {
	if copying.Match(text) {
		s.copies, s.cuts = true, s.cuts || strings.Contains(strings.ToLower(string(text)), "delimiter")
	}
}

func (s *sensitiveTracker) hasDecrypted() bool { return len(s.hidden)+len(s.sealed) > 0 }

// filterSensitive returns those of an object's values that hold something decrypted.
func (s *sensitiveTracker) filterSensitive(values []string, isSecret bool) (found []string) {
	// A shorter value occurs in unrelated text, so it counts only in text that the build put together.
	const minEmbeddedLength = 4
	hidden := s.hidden
	if isSecret || s.copies {
		hidden = slices.Concat(hidden, s.sealed)
	}
	for _, text := range values {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		if slices.ContainsFunc(hidden, func(value string) bool {
			if len(value) < minEmbeddedLength {
				return strings.TrimSpace(text) == value || s.copies && strings.Contains(text, value) && !s.isPlainInput(text)
			}
			return strings.Contains(text, value) || strings.Contains(string(decoded), value) ||
				s.cuts && strings.Contains(value, text) && (len(text) >= minEmbeddedLength || !s.isPlainInput(text))
		}) {
			found = append(found, text)
		}
	}
	return found
}

// isPlainInput reports whether text is a scalar of an input file, as that is committed.
func (s *sensitiveTracker) isPlainInput(text string) bool {
	if s.plainScalars == nil {
		s.plainScalars = map[string]bool{"": true}
	}
	for _, document := range s.plainDocuments {
		for _, value := range scalars(document) {
			s.plainScalars[value] = true
		}
	}
	s.plainDocuments = nil
	return s.plainScalars[text]
}

// recordPlainInput takes a file as it is committed.
func (s *sensitiveTracker) recordPlainInput(t *text) {
	for _, c := range t.listDocuments() {
		s.plainDocuments = append(s.plainDocuments, c.root)
	}
}
