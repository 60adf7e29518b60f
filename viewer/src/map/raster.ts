/**
 * Draws discs straight into pixels. The cost follows the area covered, which is about the same for any number of
 * marks, and it needs no WebGL, which remote desktops lack and of which a notebook may hold only a few contexts.
 */
export class Raster {
  private readonly image: ImageData;

  constructor(
    readonly width: number,
    readonly height: number,
  ) {
    this.image = new ImageData(width, height);
  }

  clear(): void {
    this.image.data.fill(255);
  }

  /** A smooth disc with a white rim `rim` pixels wide around it. */
  disc(x: number, y: number, radius: number, colour: number, rim: number): void {
    const { width, height } = this;
    const pixels = this.image.data;
    const [red, green, blue] = [colour >> 16, (colour >> 8) & 255, colour & 255];
    const reach = radius + rim + 0.5;
    const right = Math.min(Math.floor(x + reach), width - 1);
    const bottom = Math.min(Math.floor(y + reach), height - 1);
    for (let row = Math.max(Math.ceil(y - reach), 0); row <= bottom; row++) {
      for (let column = Math.max(Math.ceil(x - reach), 0); column <= right; column++) {
        const depth = reach - Math.sqrt((column - x) * (column - x) + (row - y) * (row - y));
        if (depth <= 0) continue;
        const cover = Math.min(depth, 1);
        const ink = Math.max(Math.min(depth - rim, 1), 0);
        const white = 255 * (cover - ink);
        const at = 4 * (row * width + column);
        pixels[at] = pixels[at] * (1 - cover) + white + red * ink;
        pixels[at + 1] = pixels[at + 1] * (1 - cover) + white + green * ink;
        pixels[at + 2] = pixels[at + 2] * (1 - cover) + white + blue * ink;
      }
    }
  }

  show(canvas: HTMLCanvasElement): void {
    if (canvas.width !== this.width || canvas.height !== this.height)
      Object.assign(canvas, { width: this.width, height: this.height });
    canvas.getContext("2d")?.putImageData(this.image, 0, 0);
  }
}
