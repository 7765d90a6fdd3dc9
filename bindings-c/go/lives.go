package vcast

import "slices"

// life is a node's time in a group, from a join or the like to its Left or its refusal.
type life struct {
	isClient bool
}

// lives lists each group's lives whose last event has not been read, oldest first. A group has several if it is joined
// again before that. Its next event is always the oldest's.
type lives map[string][]*life

func (all lives) isClient(group string) bool {
	return len(all[group]) > 0 && all[group][0].isClient
}

func (all lives) endOldest(group string) {
	if len(all[group]) > 0 {
		all.remove(group, all[group][0])
	}
}

func (all lives) remove(group string, ended *life) {
	all[group] = slices.DeleteFunc(all[group], func(each *life) bool { return each == ended })
	if len(all[group]) == 0 {
		delete(all, group)
	}
}

// beginLife runs join, which enters a group. The life is listed first, since another goroutine may read its events at once.
func (q *queue) beginLife(group string, isClient bool, join func() error) error {
	begun := &life{isClient}
	q.mutex.Lock()
	q.lives[group] = append(q.lives[group], begun)
	q.mutex.Unlock()
	err := join()
	if err != nil {
		q.mutex.Lock()
		q.lives.remove(group, begun)
		q.mutex.Unlock()
	}
	return err
}
