package plan

import "github.com/trueup-dev/trueup/internal/object"

// Stage orders the objects of a sync. Pruning goes in reverse.
type Stage int

// The stages.
const (
	// StagePrerequisites are what other objects cannot exist without.
	StagePrerequisites Stage = iota
	StageMain
	// StageAPIExtensions would send requests to servers that Main has yet to bring.
	StageAPIExtensions
	StageCount
)

// GetStage returns the stage in which an object is applied.
func GetStage(id object.ID) Stage {
	switch {
	case id.GroupKind() == object.CRD, id.GroupKind() == object.Namespace:
		return StagePrerequisites
	case id.Group == "admissionregistration.k8s.io", id.Group == "apiregistration.k8s.io":
		return StageAPIExtensions
	default:
		return StageMain
	}
}
