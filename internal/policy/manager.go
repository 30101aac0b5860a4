package policy

import "strings"

// ManagerClass says whether a person or a program made a change.
type ManagerClass string

// The two sorts of author.
const (
	Hand       ManagerClass = "hand"
	Controller ManagerClass = "controller"
)

// UnknownManager is the author of a change that names none, such as a removal.
const UnknownManager = "unknown"

// ClassifyManager classifies a field manager. Browsers all call themselves Mozilla, and
// Lens sends the name of its HTTP library.
func ClassifyManager(manager string) ManagerClass {
	name := strings.ToLower(manager)
	for _, prefix := range []string{"kubectl", "k9s", "lens", "freelens", "openlens", "headlamp", "mozilla"} {
		if strings.HasPrefix(name, prefix) {
			return Hand
		}
	}
	switch name {
	case UnknownManager, "oc", "curl", "dashboard", "node-fetch":
		return Hand
	}
	return Controller
}
