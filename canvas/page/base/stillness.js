// Whether a thing has stayed where it is for long enough that a click on it was meant. It is pure.

export const READ_MS = 600;
export const READ_UNDER_POINTER_MS = 1500; // the pointer was there for something else

export class Stillness {
  place;
  readyAt = Infinity;

  /** `place` is any text that changes when the thing moves, or is covered or uncovered. */
  see(place, now, underPointer) {
    if (place !== this.place) {
      this.place = place;
      this.readyAt = now + (underPointer ? READ_UNDER_POINTER_MS : READ_MS);
    }
    return now >= this.readyAt;
  }
}
